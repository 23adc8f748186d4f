"""The Python API and the model and tool loop. Nothing here touches Django or the network."""
