"""Reading data, training, run folders and the command line. The core never imports this."""
