terraform {
  required_providers {
    nacos = {
      source = "joelee2012/nacos"
    }
  }
}

variable "host" {
  type = string
}

variable "password" {
  type = string
}

variable "pool" {
  type = number
}

provider "nacos" {
  host     = var.host
  username = "nacos"
  password = var.password
}

resource "nacos_namespace" "prod" {
  namespace_id = "prod"
  name         = "Production ${var.pool}"
  description  = "The shop"
}

resource "nacos_configuration" "app" {
  namespace_id = nacos_namespace.prod.namespace_id
  group        = "G"
  data_id      = "app.yaml"
  content      = "pool: ${var.pool}\n"
  type         = "yaml"
  description  = "Its pools"
  application  = "shop"
  tags         = ["a", "b"]
}

resource "nacos_user" "shop" {
  username = "shop"
  password = "password-${var.pool}"
}

resource "nacos_role" "readers" {
  name     = "readers"
  username = nacos_user.shop.username

  # The provider changes a password by removing the user, which takes its roles away.
  lifecycle {
    replace_triggered_by = [nacos_user.shop]
  }
}

resource "nacos_permission" "read" {
  role_name = nacos_role.readers.name
  resource  = "${nacos_namespace.prod.namespace_id}:*:*"
  action    = "r"
}
