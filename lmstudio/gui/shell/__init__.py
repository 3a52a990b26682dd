"""The main window and its parts: panel host, menus, sidebar, dialogs and appearance."""
