version: 0.1.1
default:
  SQLITE_DATABASE: ../out.db
