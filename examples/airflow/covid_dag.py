"""The pipelines of covid_loads.py as a DAG. `warehouse` is a connection of Airflow's."""

from clearwell.airflow import pipeline_dag

covid = pipeline_dag("covid", "covid_loads.py")
