"""The kinds of URL that a spider reads, their drift from the rules, and learning them."""
