"""The paper's public benchmarks: where they come from, and how a recipe draws its known pairs from them."""
