"""Where a class's seats run: as servers that we start, or as pods that a cluster starts from our manifests."""

from bootcamp_build.classroom.directory import ClassDirectory
from bootcamp_build.classroom.state import ClassState
from bootcamp_build.steps.observer import Observer
from bootcamp_build.steps.venues.pods import Pods
from bootcamp_build.steps.venues.servers import Servers
from bootcamp_build.steps.venues.venue import Venue


def venue_of(directory: ClassDirectory, state: ClassState, observer: Observer) -> Venue:
    return (Pods if state.options.kubernetes else Servers)(directory, state, observer)
