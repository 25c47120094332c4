# The thesis's appendix A.3: RAQT with four times the budget.
format_version: 1
extends: thesis.yml

defaults:
  budget: 8000

conditions:
  no advice:
  ensemble RAQT:
  dropout RAQT:
  varnet RAQT:
