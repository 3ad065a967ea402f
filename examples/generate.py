"""Writes the example files. All their values are made up; see README.md in this folder."""

import csv
from pathlib import Path

import numpy as np

DISTRICTS = {"Harbour": 45.0, "Old Town": 80.0, "Riverside": 0.0}
NAMES = ["listing", "sold", "district", "area_m2", "rooms", "age_years", "price_k"]


def houses(count, first_listing, rng):
    for listing in range(first_listing, first_listing + count):
        day, age = rng.integers(730), rng.integers(80)
        district = rng.choice(list(DISTRICTS), p=[0.3, 0.2, 0.5])
        area = round(rng.uniform(35, 190), 1)
        rooms = max(1, round(area / 32 + rng.normal(0, 0.8)))
        price = 90 + 3.1 * area + 8 * rooms - 0.9 * age + 0.05 * day + DISTRICTS[district]
        price += 12 * rng.standard_t(5)
        sold = np.datetime64("2023-01-01") + day
        cells = [f"H{listing}", sold, district, area, rooms, age, round(price, 1)]
        yield dict(zip(NAMES, cells, strict=True))


def plant_errors(rows):
    on_line = dict(enumerate(rows, 2))
    on_line[18]["price_k"] = round(on_line[18]["price_k"] * 10)
    on_line[77]["price_k"] = round(on_line[77]["price_k"] / 10, 2)
    on_line[131]["area_m2"] = round(on_line[131]["area_m2"] * 10.764)
    on_line[204]["price_k"] = 9999
    on_line[52]["rooms"] = "three"
    on_line[160]["age_years"] = ""


def wells(rng):
    """Two compounds at eight doses and a blank, in triplicate. Two wells are wrong."""
    rows = []
    for compound, ec50 in (("A", 12), ("B", 40)):
        for dose in np.repeat([0, 0.3, 1, 3, 10, 30, 100, 300, 1000], 3):
            signal = 5 + 95 / (1 + (dose / ec50) ** 1.2) + rng.normal(0, 3)
            rows.append({"compound": compound, "dose": f"{dose:g}", "signal": round(signal, 1)})
    rows[13]["signal"], rows[49]["signal"] = 4.1, 88.6
    return rows


def standards(rng):
    for amount in np.arange(1, 11) / 2:
        yield {"lead": amount, "signal": round(120 + 410 * amount + 25 * rng.normal())}


def boreholes(rng):
    for depth in rng.uniform(2, 60, 120).round(1):
        nitrate = np.exp(1.2 - 0.05 * depth + 0.6 * rng.normal())
        yield {"depth_m": depth, "nitrate": round(nitrate, 2) if nitrate >= 0.5 else "<0.5"}


def glucose(count, rng):
    for sample in range(count):
        true = np.exp(rng.uniform(1, 3))
        lab, meter = true * (np.array([1, 1.06]) + 0.03 * rng.normal(size=2))
        yield {
            "sample": f"S{sample + 1}",
            "lab": round(lab, 2),
            "meter": round(meter * (10 if sample == 17 else 1), 2),
        }


def write(path, names, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, names, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main(folder):
    rng = np.random.default_rng(0)
    sold, for_sale = list(houses(240, 1001, rng)), list(houses(6, 2001, rng))
    plant_errors(sold)
    for_sale[3]["area_m2"] = 420.0
    for_sale[4]["district"] = "Airport"
    write(folder / "houses.csv", NAMES, sold)
    write(folder / "new_houses.csv", NAMES[:-1], for_sale)
    write(folder / "glucose.csv", ["sample", "lab", "meter"], glucose(60, np.random.default_rng(0)))
    write(folder / "plate.csv", ["compound", "dose", "signal"], wells(np.random.default_rng(1)))
    write(folder / "standards.csv", ["lead", "signal"], standards(np.random.default_rng(1)))
    write(folder / "readings.csv", ["signal"], [{"signal": signal} for signal in (700, 290, 2900)])
    write(folder / "nitrate.csv", ["depth_m", "nitrate"], boreholes(np.random.default_rng(2)))


if __name__ == "__main__":
    main(Path(__file__).parent)
