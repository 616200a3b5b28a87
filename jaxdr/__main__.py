"""`python -m jaxdr`, and the command `jaxdr`."""

from jaxdr._command import run

if __name__ == "__main__":
    run()
