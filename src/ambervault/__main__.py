from ambervault.cli.main import main

main()
