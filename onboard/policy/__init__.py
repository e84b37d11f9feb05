"""Policy files, the pilot and the inference back ends: numbers in, numbers out."""
