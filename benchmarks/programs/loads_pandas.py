"""The trips job in pandas, written with `to_sql`.

loads_pandas.py FILE URL
"""

import sys

import pandas as pd
import sqlalchemy
from trips_columns import TIMES

file, url = sys.argv[1:]
trips = pd.read_csv(file, parse_dates=list(TIMES), dtype={"passenger_count": str})
trips["passenger_count"] = pd.to_numeric(trips["passenger_count"], errors="coerce")
trips = trips.dropna(subset="passenger_count").astype({"passenger_count": "int64"})
trips["before_tip"] = trips["total_amount"] - trips["tip_amount"]
engine = sqlalchemy.create_engine(url.replace("mysql:", "mysql+pymysql:"))
trips.to_sql("trips", engine, if_exists="replace", index=False, chunksize=50_000)
