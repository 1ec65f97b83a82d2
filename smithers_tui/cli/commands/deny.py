from smithers_tui.cli.commands.approve import decision

command = decision("deny", approved=False)
