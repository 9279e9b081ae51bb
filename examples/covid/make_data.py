"""Writes made-up figures for covid.py into data/. They end today, so that they are fresh."""

from datetime import date, timedelta
from pathlib import Path

COUNTRIES = [("NAM", "Africa", "Namibia"), ("PRT", "Europe", "Portugal")]
INDICATORS = ["Daily ICU occupancy", "Daily hospital occupancy"]


def make(folder: Path, last: date) -> None:
    cases = ["iso_code,continent,location,date,new_cases,positive_rate"]
    hospitals = ["entity,iso_code,date,indicator,value"]
    for back in range(9, -1, -1):
        day = last - timedelta(back)
        for code, continent, name in COUNTRIES:
            rate = "" if back % 3 else f"0.0{back + 11}"
            cases.append(f"{code},{continent},{name},{day},{40 + back * 7}.0,{rate}")
        for size, indicator in enumerate(INDICATORS, 1):
            hospitals.append(f"Portugal,PRT,{day},{indicator},{size * 30 + back}.0")
    folder.mkdir(exist_ok=True)
    (folder / "owid-covid-data.csv").write_text("\n".join([*cases, ""]))
    (folder / "covid-hospitalizations.csv").write_text("\n".join([*hospitals, ""]))


if __name__ == "__main__":
    make(Path("data"), date.today())
