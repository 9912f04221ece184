"""The acceptance command: does raymt work on this card, and how fast?"""
