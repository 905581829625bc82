"""The whole app on a real pty."""

import pytest

from tests.support.agent import titled
from tests.support.cli import succeeds
from tests.support.model_server import ModelServer
from tests.support.terminal import ESC, HERMES, Terminal, ctrl


def test_keys_sent_with_the_one_that_opens_a_dialog_go_to_the_dialog(home, folder):
    with ModelServer() as server:
        server.write_config(home)
        with Terminal([HERMES], cwd=folder, env={"NO_COLOR": ""}) as terminal:
            terminal.wait_for("scripted")
            assert terminal.page.buffer[23][0].bg == "141312"  # an empty NO_COLOR turns nothing off
            terminal.send(f"{ctrl('p')}/status\r")
            terminal.wait_for("Approvals")
            terminal.send(f"{ctrl('p')}scri")
            terminal.wait_for("│ scri ")
            terminal.send(ESC)
            assert "Ask anything" in terminal.wait_for("Approvals")
        assert not server.requests


@pytest.mark.parametrize("theme", ["hermes", "light"])
def test_the_first_screen_and_what_is_typed_on_it_have_the_theme_s_colours(home, folder, theme):
    def cells_after_typing():
        terminal.send("abc")
        terminal.wait_for("› abc")
        terminal.wait_quiet(0.3)
        rows = (terminal.page.buffer[y] for y in range(24))
        cells = {row[x] for row in rows for x in range(80) if row[x].data.isalnum()}
        typed = terminal.page.buffer[terminal.cursor[1]][terminal.cursor[0] - 1]
        terminal.send(ctrl("u"))
        return cells, typed

    with ModelServer() as server:
        server.write_config(home, display={"theme": theme})
        with Terminal([HERMES], cwd=folder) as terminal:
            terminal.wait_for("scripted")
            cells, typed = cells_after_typing()
            assert all(cell.fg != cell.bg for cell in cells)
            terminal.send("\x1b[15~")  # F5 opens a tab, which is drawn when all styles are in place.
            terminal.wait_until(lambda: " 2 " in terminal.lines[0])
            assert cells_after_typing()[1] == typed


def test_an_emoji_keeps_its_two_cells_and_the_way_back_names_the_profile(home, folder):
    succeeds("profile", "create", "work")
    with ModelServer(titled("a ⚠️ b")) as server:
        server.write_config(home.path / "profiles/work")
        with Terminal([HERMES, "-p", "work"], cwd=folder) as terminal:
            terminal.wait_for("scripted")
            terminal.submit("hello")
            terminal.wait_for("a ⚠")
            row = terminal.wait_until(
                lambda: next((y for y, line in enumerate(terminal.lines) if line.endswith(" b")), 0)
            )
            assert terminal.page.buffer[row][8].data == "b"  # pyte, like tmux, takes the sign for one cell
            terminal.submit("/quit")
            terminal.wait_for("To go on: hermes -p work -r ")
