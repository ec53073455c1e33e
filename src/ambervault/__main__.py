from ambervault.entry import main

main()
