from safechat.cli.app import main

main()
