"""What verl loads. Keep this file free of imports: `import verl` reaches it through the entry point."""
