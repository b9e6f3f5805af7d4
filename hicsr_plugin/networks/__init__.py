"""The Keras networks, their files, and the device that they run on."""
