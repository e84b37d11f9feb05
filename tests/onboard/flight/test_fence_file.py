"""Fences in the forms that geojson.io, QGIS, Google Earth and QGroundControl save."""

import json
import zipfile

import msgspec
import numpy as np
import pytest

from covey.onboard import CoveyError
from covey.onboard.safety.airspace import Airspace, read_map
from covey.onboard.safety.geofence import Geofence
from covey.onboard.tasks.site import Frame

ORIGIN = (47.3977, 8.5456)
FIELD = [(-100, -100), (100, -100), (100, 0), (0, 0), (0, 100), (-100, 100)]
"""L-shaped, in metres east and north of the origin."""
TREE = [(-60, -60), (-40, -60), (-40, -40), (-60, -40)]
BOW_TIE = [(-50, -50), (50, 50), (50, -50), (-50, 50)]


def lat_lon(ring):
    return np.column_stack(Frame(ORIGIN).to_earth(*np.array(ring, float).T)).tolist()


def lon_lat(ring, altitude=()):
    return [[longitude, latitude, *altitude] for latitude, longitude in lat_lon([*ring, ring[0]])]


def feature(*rings, kind="Polygon", **properties):
    coordinates = [lon_lat(ring) for ring in rings]
    geometry = {"type": kind, "coordinates": [coordinates] if kind == "MultiPolygon" else coordinates}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def collection(*features, **members):
    return json.dumps({"type": "FeatureCollection", **members, "features": features})


def placemark(name, outline, *holes, comma=","):
    def ring(corners):
        text = " ".join(comma.join(map(str, corner)) for corner in lon_lat(corners, altitude=[0]))
        return f"<LinearRing><coordinates>\n\t\t{text} \n\t</coordinates></LinearRing>"

    inner = "".join(f"<innerBoundaryIs>{ring(hole)}</innerBoundaryIs>" for hole in holes)
    polygon = f"<Polygon><tessellate>1</tessellate><outerBoundaryIs>{ring(outline)}</outerBoundaryIs>{inner}</Polygon>"
    return f"<Placemark><name>{name}</name>{polygon}</Placemark>"


def kml(*parts):
    head = '<?xml version="1.0" encoding="UTF-8"?>\n<kml xmlns="http://www.opengis.net/kml/2.2">'
    return f"{head}<Document><Folder>{''.join(parts)}</Folder></Document></kml>"


def plan(*polygons, circles=()):
    polygons = [{"inclusion": inside, "polygon": lat_lon(ring), "version": 1} for ring, inside in polygons]
    fence = {"circles": circles, "polygons": polygons, "version": 2}
    return json.dumps({"fileType": "Plan", "geoFence": fence, "mission": {"items": []}, "version": 1})


def read(tmp_path, name, text, **keys):
    if name.endswith(".kmz"):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("doc.kml", text)
    else:
        (tmp_path / name).write_text(text, encoding="utf-8")
    return read_map({"origin": ORIGIN, "sensor": True, "fence": name} | keys, tmp_path)


def outside_m(space, x, y):
    return Geofence(space).distance_outside_m(complex(x, y))


PAD = {"type": "Feature", "properties": {"name": "pad"}, "geometry": {"type": "Point", "coordinates": [8.5, 47.4]}}
QGIS = {"name": "field", "crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}}
SAME_FIELD = {
    "hole.geojson": collection(feature(FIELD, TREE)),
    "clockwise.geojson": collection(feature(FIELD[::-1], TREE[::-1])),
    "named.geojson": collection(feature(TREE, Name="No-fly: the oak"), PAD, feature(FIELD)),
    "qgis.geojson": collection(feature(FIELD, TREE, kind="MultiPolygon", id=None), **QGIS),
    "feature.json": json.dumps(feature(FIELD, TREE)),
    "geometry.GeoJSON": "\ufeff" + json.dumps(feature(FIELD, TREE)["geometry"], indent=2).replace("\n", "\r\n"),
    "hole.kml": kml(placemark("Feld süd", FIELD, TREE)),
    "spaces.kml": "\ufeff" + kml(placemark("field", FIELD, TREE, comma=", ")),
    "named.kmz": kml(placemark("field", FIELD), placemark("keep out", TREE), "<Placemark><Point/></Placemark>"),
    "field.plan": plan((TREE, False), (FIELD, True)),
}


@pytest.mark.parametrize("name", SAME_FIELD)
def test_every_form_gives_the_same_fence(name, tmp_path):
    outline, hole = read(tmp_path, name, SAME_FIELD[name]).fence
    np.testing.assert_allclose(sorted(outline), sorted(FIELD), atol=0.002)
    np.testing.assert_allclose(sorted(hole), sorted(TREE), atol=0.002)


def test_a_fence_stays_on_the_earth_when_the_map_is_turned_and_travels_in_the_swarm_file(tmp_path):
    space = read(tmp_path, "a.geojson", SAME_FIELD["hole.geojson"], heading_deg=90)
    space = msgspec.toml.decode(msgspec.toml.encode(space), type=Airspace)
    for east, north, expected_m in (50, 50, 50), (-50, -50, 10), (50, -50, -50):
        assert outside_m(space, *space.frame.turn_to_map(east, north)) == pytest.approx(expected_m, abs=0.01)


def test_a_plans_circles_err_on_the_safe_side(tmp_path):
    circles = [
        {"circle": {"center": ORIGIN, "radius": radius_m}, "inclusion": inside, "version": 1}
        for radius_m, inside in [(100, True), (20, False)]
    ]
    space = read(tmp_path, "a.plan", plan(circles=circles))
    for angle in np.linspace(0, 1, 40):
        for radius_m in 20, 100:
            assert -0.002 < outside_m(space, radius_m * np.cos(angle), radius_m * np.sin(angle)) < 0.25


def test_corners_in_metres_are_a_fence_and_what_is_off_the_map_is_left_out(tmp_path):
    space = read_map({"origin": ORIGIN, "sensor": True, "fence": [[-300, -50], [300, -50], [0, 250]]}, tmp_path)
    assert [outside_m(space, *point) for point in [(0, -60), (220, -40), (0, 190)]] == [10, 20, -10]


def swapped(ring):
    return {"type": "Polygon", "coordinates": [lat_lon([*ring, ring[0]])]}


LINE = {"type": "Feature", "properties": {}, "geometry": {"type": "LineString", "coordinates": lon_lat(FIELD)}}
MERCATOR = {"type": "Polygon", "coordinates": [[[951e3, 6007e3], [952e3, 6007e3], [952e3, 6008e3], [951e3, 6007e3]]]}
MANY_CORNERS = [(90 * np.cos(angle), 90 * np.sin(angle)) for angle in np.linspace(0, 6.28, 2001)]
REFUSED = {
    "crosses.geojson": (collection(feature(BOW_TIE, name="field")), "edge of 'field' crosses another at x = -?0 m"),
    "stray-hole.geojson": (collection(feature(TREE, [(50, 50), (60, 50), (60, 60)])), "hole lies outside"),
    "swapped.geojson": (json.dumps(swapped(FIELD)), "latitudes and longitudes of feature 1 are swapped"),
    "swapped-zone.geojson": (
        collection(feature(FIELD), {"properties": {"name": "no fly"}, "geometry": swapped(TREE)}),
        "of 'no fly' are swapped",
    ),
    "two.geojson": (collection(feature(FIELD, name="field"), feature(TREE, name="oak")), r"2 polygons.*'field', 'oak'"),
    "two.plan": (plan((FIELD, True), (TREE, True)), "2 polygons to stay inside"),
    "only-zones.plan": (plan((TREE, False)), "no polygon to stay inside"),
    "line.geojson": (collection(LINE), "a line or a path does not count"),
    "point.geojson": (collection(feature(FIELD), PAD | {"properties": {"name": "NFZ"}}), "'NFZ' is a point or a line"),
    "far.geojson": (collection(feature([(x + 5000, y) for x, y in FIELD])), "lies 4,901 m from the origin"),
    "metres.geojson": (json.dumps(MERCATOR), "are not degrees"),
    "crs.geojson": (collection(feature(FIELD), crs={"properties": {"name": "urn:ogc:def:crs:EPSG::2056"}}), "2056"),
    "narrow.geojson": (collection(feature([(0, 0), (90, 0), (90, 6), (0, 6)])), "No place on the map is 3.5 m inside"),
    "many.geojson": (collection(feature(MANY_CORNERS)), "2,002 corners"),
    "two-corners.kml": (kml(placemark("a", FIELD[:2])), "does not have three corners"),
    "empty-ring.geojson": ('{"type": "Polygon", "coordinates": [[]]}', "does not have three corners"),
    "link.kml": (kml(placemark("a", FIELD), "<NetworkLink/>"), "links to another file"),
    "cut.kml": (kml(placemark("a", FIELD))[:-20], "not a valid .kml file"),
    "list.geojson": ("[1, 2]", "does not have the structure"),
    "large.kmz": (kml(" " * (5 << 20)), "over 4 MB"),
    "field.shp": ("", "must end in .geojson"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_fence_that_is_wrong_or_unclear_is_refused_by_name(name, tmp_path):
    text, words = REFUSED[name]
    with pytest.raises(CoveyError, match=f"{name} cannot be used.*{words}"):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("fence", "words"),
    [("none.kml", "there is no file"), (True, "needs fence ="), ([], "three corners"), (BOW_TIE, "crosses another")],
)
def test_a_wrong_value_of_the_key_is_refused(fence, words, tmp_path):
    with pytest.raises(CoveyError, match=words):
        read_map({"origin": ORIGIN, "sensor": True, "fence": fence}, tmp_path)
