"""An OpenAI-compatible server. One thread steps the engine, and one event loop does everything else but tokenising."""
