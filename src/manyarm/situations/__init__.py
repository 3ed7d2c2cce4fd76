"""Turning a raw context into concepts, and measuring how alike two such situations are."""

from manyarm.situations.calendars import calendar
from manyarm.situations.choosing import Frequent, Threshold, frequent, pick_threshold
from manyarm.situations.geography import places
from manyarm.situations.ontology import Ontology
from manyarm.situations.situations import Situations

__all__ = [
    "Frequent",
    "Ontology",
    "Situations",
    "Threshold",
    "calendar",
    "frequent",
    "pick_threshold",
    "places",
]
