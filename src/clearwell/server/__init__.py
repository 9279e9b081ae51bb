"""`clearwell serve`: the scheduler, the queue, the API and the web app."""
