"""What a person reads: the result files, the workbook, and the pages of the report and the workbench."""
