"""What labkit adds to an attendee's JupyterLab. It is turned on by naming this folder in JUPYTER_CONFIG_PATH."""
