"""What a turn costs, beside LangGraph and the floor. See docs/performance.md."""
