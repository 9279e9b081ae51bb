from support.remote import s3, s3_server, web  # noqa: F401
