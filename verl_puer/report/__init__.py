"""What a person reads: the report, the workbook and the review page."""
