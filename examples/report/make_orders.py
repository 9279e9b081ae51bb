"""Writes orders.csv for a month of 2026: `python make_orders.py 2`."""

import csv
import random
import sys

month = int(sys.argv[1])
chance = random.Random(month)


def spoilt(value, share, *faults):
    return chance.choice(faults) if chance.random() < share else value


with open("orders.csv", "w", newline="", encoding="utf-8") as file:
    out = csv.writer(file)
    out.writerow(["id", "Order Date", "email", "country", "status", "items", "net"])
    for number in range(month * 100_000, month * 100_000 + 8_000 + month * 1_000):
        country = chance.choices(["DE", "FR", "NL", "US"], [9, 5, 2, 4])[0]
        row = [
            spoilt(number, 0.02, number - 1),
            f"{int(chance.triangular(1, 29, 22)):02}/{month:02}/2026",
            spoilt(f"customer{chance.randrange(6_000)}@example.com", 0.02 * month**2, ""),
            spoilt(spoilt(country, 0.06, country.lower()), 0.012, "Germany", "U.S.", "FRA"),
            chance.choices(["shipped", "paid", "cancelled", "returned"], [70, 15, 11, 4])[0],
            1 + int(chance.expovariate(0.5)),
            spoilt(f"{chance.gammavariate(3, 30):.2f}", 0.035, "n/a", "tbc", "?", "-5.00"),
        ]
        out.writerow(spoilt(row, 0.0005, row[:4]))
