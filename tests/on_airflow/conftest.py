from support.airflow import airflow, airflow_home  # noqa: F401
from support.databases import *  # noqa: F403
from support.remote import web  # noqa: F401
