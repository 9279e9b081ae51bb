# MySQL on RDS, in private subnets, encrypted at rest and in transit. RDS makes the password and
# keeps it in Secrets Manager, so it is in no file, no plan and no state.

terraform {
  required_version = ">= 1.6"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

resource "aws_db_subnet_group" "this" {
  name       = var.name
  subnet_ids = var.private_subnet_ids
}

resource "aws_security_group" "this" {
  name_prefix = "${var.name}-"
  description = "MySQL, for the clients of ${var.name} only"
  vpc_id      = var.vpc_id
}

# By count, as for_each cannot take the id of a group that the same plan makes.
resource "aws_vpc_security_group_ingress_rule" "client" {
  count = length(var.client_security_group_ids)

  description                  = "MySQL"
  security_group_id            = aws_security_group.this.id
  referenced_security_group_id = var.client_security_group_ids[count.index]
  ip_protocol                  = "tcp"
  from_port                    = 3306
  to_port                      = 3306
}

resource "aws_db_parameter_group" "this" {
  name_prefix = "${var.name}-"
  family      = "mysql8.4"

  parameter {
    name  = "require_secure_transport"
    value = "1"
  }

  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_db_instance" "this" {
  identifier           = var.name
  engine               = "mysql"
  engine_version       = "8.4"
  instance_class       = var.instance_class
  multi_az             = var.multi_az
  db_name              = var.database
  parameter_group_name = aws_db_parameter_group.this.name

  username                    = "clearwell_admin"
  manage_master_user_password = true

  publicly_accessible    = false
  db_subnet_group_name   = aws_db_subnet_group.this.name
  vpc_security_group_ids = [aws_security_group.this.id]

  storage_type          = "gp3"
  allocated_storage     = 20
  max_allocated_storage = var.max_storage_gib
  storage_encrypted     = true
  kms_key_id            = var.kms_key_arn

  auto_minor_version_upgrade = true
  backup_retention_period    = 7
  copy_tags_to_snapshot      = true
  deletion_protection        = var.deletion_protection
  final_snapshot_identifier  = "${var.name}-final"
}
