from support.browser import browser, page  # noqa: F401
from support.serving import webhook  # noqa: F401
