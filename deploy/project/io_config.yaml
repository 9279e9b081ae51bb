warehouse:
  MYSQL_URL: "{{ env_var('WAREHOUSE_URL') }}"
