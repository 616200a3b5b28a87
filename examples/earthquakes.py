"""Find earthquake zones with DBSCAN, in kilometres on the globe.

The CSV file needs the columns Latitude and Longitude, in degrees. One such file is
earthquakes-23k.csv among Plotly's data sets.
"""

import argparse
import csv

import numpy as np
from matplotlib import pyplot

from jaxdr import dbscan, plot, read_table


def read_places(file):
    table = read_table(file)
    table = table.rename(columns=str.title)
    if not {"Latitude", "Longitude"} <= {*table}:
        raise ValueError(f"the first line must name Latitude and Longitude, but has {[*table]}.")
    return table[["Latitude", "Longitude"]]


def find_zones(arguments):
    places = read_places(arguments.file)
    settings = {"min_samples": arguments.min_samples, "metric": "earth_km"}
    zones = dbscan.fit(places, arguments.eps, **settings)
    labels, longitude = zones.labels, places.Longitude % 360
    print(f"{len(places)} events: {zones.n_clusters} zones, {np.mean(labels < 0):.1%} noise")
    sides = [labels[longitude.between(*ends)] for ends in ((178, 180), (180, 182))]
    print(f"{len(set(np.intersect1d(*sides)) - {-1})} zones cross the date line")

    figure, (left, right) = pyplot.subplots(
        1, 2, figsize=(15, 5), width_ratios=(1, 2.4), layout="constrained"
    )
    plot.k_distances(dbscan.k_distances(places, **settings), eps=arguments.eps, ax=left)
    plot.embedding(np.c_[longitude, places.Latitude], labels, legend=False, ax=right)
    right.set(xlabel="degrees east", ylabel="degrees north", title="zones, with noise in grey")
    figure.savefig(arguments.output, dpi=120)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--eps", type=float, default=200.0, help="in kilometres")
    parser.add_argument("--min-samples", type=int, default=15)
    parser.add_argument("--output", default="earthquakes.png")
    arguments = parser.parse_args(argv)
    try:
        find_zones(arguments)
    except (OSError, TypeError, ValueError, csv.Error) as error:
        parser.exit(1, f"{arguments.file}: {error}\n")


if __name__ == "__main__":
    main()
