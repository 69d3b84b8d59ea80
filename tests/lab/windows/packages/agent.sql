-- The mode chooses one of the three components that hold the service `puppet`.
UPDATE `Component` SET `Condition` = 'PUPPET_AGENT_STARTUP_MODE ~= "Manual"' WHERE `Component` = 'Manual'
UPDATE `Component` SET `Condition` = 'PUPPET_AGENT_STARTUP_MODE ~= "Disabled"' WHERE `Component` = 'Disabled'
UPDATE `Component` SET `Condition` = 'NOT (PUPPET_AGENT_STARTUP_MODE ~= "Manual" OR PUPPET_AGENT_STARTUP_MODE ~= "Disabled")' WHERE `Component` = 'Automatic'
-- AppSearch, at 50, recalls the remembered mode. One from the command line is put back over that.
INSERT INTO `CustomAction` (`Action`, `Type`, `Source`, `Target`) VALUES ('SaveGivenMode', 51, 'GIVEN_MODE', '[PUPPET_AGENT_STARTUP_MODE]')
INSERT INTO `CustomAction` (`Action`, `Type`, `Source`, `Target`) VALUES ('UseGivenMode', 51, 'PUPPET_AGENT_STARTUP_MODE', '[GIVEN_MODE]')
INSERT INTO `InstallExecuteSequence` (`Action`, `Sequence`) VALUES ('SaveGivenMode', 49)
INSERT INTO `InstallExecuteSequence` (`Action`, `Condition`, `Sequence`) VALUES ('UseGivenMode', 'GIVEN_MODE', 51)
