output "host" {
  description = "The instance's name inside the VPC."
  value       = aws_db_instance.this.address
}

output "database" {
  description = "The database to load into."
  value       = aws_db_instance.this.db_name
}

output "admin_secret_arn" {
  description = "The secret that holds the administrator's name and password."
  value       = aws_db_instance.this.master_user_secret[0].secret_arn
}
