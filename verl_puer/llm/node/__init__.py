"""What a node has, what training needs, and the plan that fits one to the other. Nothing here loads torch."""
