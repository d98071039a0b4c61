import openpyxl
import pytest

from dynalane.flows.importers import ReadOptions, read_counts


@pytest.fixture
def read(tmp_path):
    """Read CSV text, or a workbook given as CSV text by sheet name."""

    def run(content, **options):
        path = tmp_path / "counts"
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            book = openpyxl.Workbook()
            for name, rows in content.items():
                sheet = book.create_sheet(name)
                for row in [line.split(",") for line in rows.splitlines()] if isinstance(rows, str) else rows:
                    sheet.append([int(cell) if str(cell).isdecimal() else cell for cell in row])
            book.save(path)
        return read_counts(path, ReadOptions(**options))

    return run
