from support.databases import *  # noqa: F403
from support.installing import *  # noqa: F403
from support.remote import s3, s3_server, sftp, web  # noqa: F401
