"""Everyone's grades: grades.csv, and a page of feedback for each person."""

import csv
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bootcamp_build.formats.quoting import for_a_spreadsheet
from bootcamp_build.grading.examination import Sheet
from bootcamp_build.grading.scheme import Scheme
from bootcamp_build.grading.work import Person
from bootcamp_build.labkit._system.files import Files, Private
from bootcamp_build.model.book import Book, one_of_each

GRADES = "grades.csv"
FEEDBACK = "feedback"


@dataclass(frozen=True)
class Transcript:
    """One person's sheets, by the lesson's id, less any variant."""

    person: Person
    sheets: Mapping[str, Sheet]

    @property
    def counts(self) -> Counter[str]:
        return Counter(grade.mark for sheet in self.sheets.values() for grade in sheet.grades.values())


def files_of(book: Book, schemes: Sequence[Scheme], transcripts: Sequence[Transcript]) -> Files:
    files = {GRADES: Private(_table(schemes, transcripts))}
    lessons = one_of_each(scheme.lesson for scheme in schemes)
    for each in (each for each in transcripts if each.person.path):
        page = book.template("class/feedback.html", title=book.title, lessons=lessons, transcript=each)
        files[f"{FEEDBACK}/{each.person.id}.html"] = Private(page.encode(errors="replace"))
    return files


def _table(schemes: Sequence[Scheme], transcripts: Sequence[Transcript]) -> bytes:
    checks = dict.fromkeys((scheme.lesson.family, check.name) for scheme in schemes for check in scheme.checks)
    scores = dict.fromkeys((scheme.lesson.family, name) for scheme in schemes for name in scheme.lesson.front.scores)
    headings = ["seat", "name", "contact", "passed", "adopted", *(f"{lesson}: {name}" for lesson, name in checks)]
    headings += [f"{lesson}: {name}{part}" for lesson, name in scores for part in ("", ", tier")]
    rows: list[list[object]] = [list(map(for_a_spreadsheet, headings))]
    for each in transcripts:
        person = each.person
        who = (person.reported.get("seat", ""), person.name, person.reported.get("contact", ""))
        rows.append([*map(for_a_spreadsheet, who), each.counts["passed"], each.counts["adopted"]])
        rows[-1] += [each.sheets[lesson].grades[name].mark for lesson, name in checks]
        for lesson, name in scores:
            sheet = each.sheets[lesson]
            score = sheet.scores.get(name)
            rows[-1] += [score.value, for_a_spreadsheet(sheet.hardware)] if score else ["", ""]
    table = io.StringIO()
    csv.writer(table).writerows(rows)
    return table.getvalue().encode(errors="replace")
