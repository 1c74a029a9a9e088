"""Jobs on any scheduler, for attendees' notebooks and for `bootcamp` alike."""
