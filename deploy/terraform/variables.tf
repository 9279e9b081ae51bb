variable "vpc_id" {
  description = "The VPC that the subnets and the clients are in."
  type        = string
}

variable "private_subnet_ids" {
  description = "Subnets in at least two availability zones."
  type        = list(string)

  validation {
    condition     = length(var.private_subnet_ids) >= 2
    error_message = "RDS needs subnets in at least two availability zones."
  }
}

variable "client_security_group_ids" {
  description = "The security groups of the machines that may connect, such as Airflow's workers."
  type        = list(string)
}

variable "name" {
  description = "The instance's identifier, in lower case."
  type        = string
  default     = "clearwell"
}

variable "database" {
  description = "The database that is made in it."
  type        = string
  default     = "warehouse"
}

variable "instance_class" {
  description = "The instance's size."
  type        = string
  default     = "db.t4g.small"
}

variable "max_storage_gib" {
  description = "How far the storage may grow from 20 GiB."
  type        = number
  default     = 100
}

variable "multi_az" {
  description = "Whether to keep a standby in a second zone."
  type        = bool
  default     = false
}

variable "kms_key_arn" {
  description = "The key for the storage. By default, the account's own for RDS."
  type        = string
  default     = null
}

variable "deletion_protection" {
  description = "Set this to false, and apply, before a destroy."
  type        = bool
  default     = true
}
