from support.databases import *  # noqa: F403
from support.remote import web  # noqa: F401
