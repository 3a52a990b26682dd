from lmstudio.cli import main

main()
