from streamred.cli.main import main

main()
