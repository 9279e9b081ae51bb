from support.ckan import ckan, ckan_server  # noqa: F401
from support.remote import sftp, web  # noqa: F401
