"""A table's place on the map: a `geo(latitude, longitude)` term, or two columns that are named as those."""

from typing import NamedTuple

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.data.encoder import Encoder, bare_name, is_place
from nearfit.formula.functions import on_globe
from nearfit.tables.table import coordinate_named


class Place(NamedTuple):
    """Where the matrix holds each row's place."""

    columns: Ints  # latitude and longitude in degrees, or the three parts of a `geo` term

    def points(self, matrix: Floats) -> Floats:
        """Return each row's point in space, in kilometres from the centre of the Earth."""
        return self.points_of_values(matrix[:, self.columns])

    def points_of_values(self, values: Floats) -> Floats:
        """Return the points for an array whose last axis has the values of `columns`."""
        if len(self.columns) == 3:
            return values
        return np.stack(on_globe(values[..., 0], values[..., 1]), axis=-1)


def place_of(encoder: Encoder) -> Place | None:
    """Return the predictors' place, if they have exactly one."""
    terms = _place_terms(encoder)
    terms_of_numbers = encoder.terms_of_columns[: len(encoder.numbers)]
    columns = [np.flatnonzero(terms_of_numbers == term) for term in terms]
    return Place(np.concatenate(columns)) if columns else None


def place_columns(encoder: Encoder) -> tuple[str, str] | None:
    """Return the names of the columns that hold that place's latitude and longitude."""
    names = [name for term in _place_terms(encoder) for name in encoder.terms[term][0].columns]
    return (names[0], names[1]) if len(names) == 2 else None


def _place_terms(encoder: Encoder) -> list[int]:
    """Return the position of the one `geo` term, or those of the latitude and the longitude, or none."""
    places: list[int] = []
    latitudes: list[int] = []
    longitudes: list[int] = []
    for j, position in enumerate(encoder.numbers):
        feature = encoder.features[position]
        term = encoder.terms[feature.term]
        if feature.is_empty or feature.continues:
            continue
        if len(term) == 1 and is_place(term[0]):
            places.append(feature.term)
        elif feature.kind in ("real", "integer") and (coordinate := coordinate_named(bare_name(term) or "")):
            is_latitude = coordinate == "latitude"
            if abs(encoder.medians.values[j]) <= (90 if is_latitude else 360):
                (latitudes if is_latitude else longitudes).append(feature.term)
    if places:
        return places if len(places) == 1 else []
    return latitudes + longitudes if len(latitudes) == len(longitudes) == 1 else []
