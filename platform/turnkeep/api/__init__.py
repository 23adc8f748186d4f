"""The tenant API, under `/api/v1`, and the OpenAI-compatible one, under `/v1`."""
