from support.ckan import ckan, ckan_server  # noqa: F401
from support.databases import *  # noqa: F403
from support.remote import web  # noqa: F401
