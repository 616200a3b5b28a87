"""`python -m jaxdr`, and the command `jaxdr`."""

from jaxdr._command import main

if __name__ == "__main__":
    main()
