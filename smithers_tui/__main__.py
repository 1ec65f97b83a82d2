from smithers_tui.cli.main import main

main()
