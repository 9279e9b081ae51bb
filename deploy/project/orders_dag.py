"""The same pipeline for the Airflow profile, with Airflow's connection in place of the profile."""

from clearwell.airflow import pipeline_dag

orders = pipeline_dag("orders", "orders.py", connections={"warehouse": "warehouse"})
